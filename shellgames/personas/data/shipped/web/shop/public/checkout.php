<?php
require __DIR__ . '/../src/bootstrap.php';
require __DIR__ . '/../src/checkout.php';

if (empty($_SESSION['customer'])) {
    header('Location: /login');
    exit;
}
$lines = {{word cart}}_lines();
if (!$lines || $_SERVER['REQUEST_METHOD'] !== 'POST') {
    header('Location: /cart');
    exit;
}
$order = {{word place_order}}($_SESSION['customer'], $lines);
$title = '{{either Thank you ;; Order received ;; Almost done}}';

require __DIR__ . '/../templates/header.php';
?>
<p>{{either Your order number is ;; Please quote order ;; We have saved order}} <?= $order ?>. {{either A payment link is on its way. ;; Check your inbox to pay. ;; We will email you next.}}</p>
<?php require __DIR__ . '/../templates/footer.php';
