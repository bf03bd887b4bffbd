<?php

// {{either The cart is a map from product id to quantity. ;; Kept in the session until checkout. ;; Prices are looked up again on every page. ;; Guests have a cart too.}}
const {{word most}} = {{either 10 ;; 20 ;; 25 ;; 50}};

function {{word cart}}_add(int $id, int $quantity): void
{
    $total = ($_SESSION['cart'][$id] ?? 0) + $quantity;
    $_SESSION['cart'][$id] = max(0, min($total, {{word most}}));
    $_SESSION['cart'] = array_filter($_SESSION['cart']);
}

function {{word cart}}_lines(): array
{
    $lines = [];
    foreach ($_SESSION['cart'] ?? [] as $id => $quantity) {
        foreach (query('SELECT id, name, price FROM products WHERE id = ? AND {{word active}} = 1', [$id]) as $row) {
            $lines[] = $row + ['quantity' => $quantity];
        }
    }

    return $lines;
}

function {{word cart}}_total(array $lines): float
{
    return array_sum(array_map(fn ($line) => $line['price'] * $line['quantity'], $lines));
}
