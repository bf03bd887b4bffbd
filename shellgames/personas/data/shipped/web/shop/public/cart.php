<?php
require __DIR__ . '/../src/bootstrap.php';

if (isset($_POST['id'])) {
    {{word cart}}_add((int) $_POST['id'], (int) ($_POST['quantity'] ?? 1));
    header('Location: /cart');
    exit;
}
$title = '{{word basket}}';
$lines = {{word cart}}_lines();

require __DIR__ . '/../templates/header.php';
?>
<?php if (!$lines): ?>
<p>{{either Nothing here yet. ;; It is empty. ;; You have not added anything.}} <a href="/">{{either Keep shopping ;; See the range ;; Back to the shop}}</a></p>
<?php else: ?>
<table>
<?php foreach ($lines as $line): ?>
  <tr><td><?= e($line['name']) ?></td><td><?= $line['quantity'] ?></td><td>&pound;<?= $line['price'] ?></td></tr>
<?php endforeach; ?>
</table>
<form method="post" action="/checkout"><button>{{either Pay ;; Order for ;; Check out:}} &pound;<?= number_format({{word cart}}_total($lines), 2) ?></button></form>
<?php endif; ?>
<?php require __DIR__ . '/../templates/footer.php';
