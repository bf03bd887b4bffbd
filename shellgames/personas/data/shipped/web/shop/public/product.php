<?php
require __DIR__ . '/../src/bootstrap.php';

$found = query('SELECT * FROM products WHERE id = ? AND {{word active}} = 1', [$_GET['id'] ?? 0]);
if (!$found) {
    http_response_code(404);
    exit('{{either No such product ;; Product not found ;; Not found}}');
}
$product = $found[0];
$title = $product['name'];

require __DIR__ . '/../templates/header.php';
?>
<p><?= e($product['sku']) ?>: &pound;<?= $product['price'] ?>, <?= $product['stock'] ?> {{either in stock ;; left ;; available}}</p>
<form method="post" action="/cart">
  <input type="hidden" name="id" value="<?= $product['id'] ?>">
  <input type="number" name="quantity" value="1" min="1">
  <button>{{either Add ;; Buy ;; Add to {{word basket}}}}</button>
</form>
<?php require __DIR__ . '/../templates/footer.php';
