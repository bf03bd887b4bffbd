<?php

function {{word place_order}}(int $customer, array $lines): int
{
    db()->beginTransaction();
    query('INSERT INTO orders (customer_id, total) VALUES (?, ?)', [$customer, {{word cart}}_total($lines)]);
    $order = (int) db()->lastInsertId();

    foreach ($lines as $line) {
        query(
            'INSERT INTO order_items (order_id, product_id, quantity, price) VALUES (?, ?, ?, ?)',
            [$order, $line['id'], $line['quantity'], $line['price']]
        );
        // {{either TODO: stock can go below zero ;; FIXME: two buyers can take the last item ;; The warehouse corrects stock each morning. ;; Reserve now, not at dispatch.}}
        query('UPDATE products SET stock = stock - ? WHERE id = ?', [$line['quantity'], $line['id']]);
    }
    db()->commit();
    unset($_SESSION['cart']);

    return $order;
}

// {{either Called by the payment provider. ;; The provider signs the raw body. ;; Webhook; may arrive more than once.}}
function {{word confirm}}(string $body, string $signature): bool
{
    if (!hash_equals(hash_hmac('sha256', $body, {{word config}}('PAYMENT_SECRET')), $signature)) {
        return false;
    }
    $event = json_decode($body, true);
    query("UPDATE orders SET status = 'paid', {{word payment}} = ? WHERE id = ?", [$event['id'], $event['order']]);

    return true;
}
