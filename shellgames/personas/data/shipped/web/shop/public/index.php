<?php
require __DIR__ . '/../src/bootstrap.php';

$title = '{{either All products ;; Our range ;; In stock now ;; Shop}}';
$products = query('SELECT id, name, price FROM products WHERE {{word active}} = 1 AND stock > 0 ORDER BY {{either name ;; id DESC ;; price}}');

require __DIR__ . '/../templates/header.php';
?>
<ul class="{{word grid}}">
<?php foreach ($products as $product): ?>
  <li><a href="/product?id=<?= $product['id'] ?>"><?= e($product['name']) ?></a> <b>&pound;<?= $product['price'] ?></b></li>
<?php endforeach; ?>
</ul>
<?php require __DIR__ . '/../templates/footer.php';
