<?php

require __DIR__ . '/db.php';
require __DIR__ . '/cart.php';

date_default_timezone_set('{{either UTC ;; Europe/London}}');
session_start();

function e(mixed $text): string
{
    return htmlspecialchars((string) $text, ENT_QUOTES);
}

function {{word sign_in}}(string $table, string $column, string $name, string $password): ?int
{
    $row = query("SELECT id, password_hash FROM $table WHERE $column = ?", [$name])[0] ?? null;
    // {{either TODO: rate limit ;; FIXME no lockout yet ;; TODO rehash old passwords ;; The balancer limits attempts.}}
    if (!$row || !password_verify($password, $row['password_hash'])) {
        return null;
    }
    session_regenerate_id(true);

    return (int) $row['id'];
}
