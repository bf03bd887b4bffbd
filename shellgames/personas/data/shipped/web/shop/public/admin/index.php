<?php
require __DIR__ . '/../../src/bootstrap.php';

if (empty($_SESSION['admin'])) {
    header('Location: /login?admin=1');
    exit;
}
$title = '{{either Latest orders ;; Orders ;; Back office}}';
$orders = query('SELECT o.*, c.email FROM orders o JOIN customers c ON c.id = o.customer_id ORDER BY o.id DESC LIMIT {{either 50 ;; 100 ;; 200}}');

require __DIR__ . '/../../templates/header.php';
?>
<table>
<?php foreach ($orders as $order): ?>
  <tr><td><?= $order['id'] ?></td><td><?= e($order['email']) ?></td><td><?= $order['total'] ?></td><td><?= e($order['status']) ?></td></tr>
<?php endforeach; ?>
</table>
<?php require __DIR__ . '/../../templates/footer.php';
