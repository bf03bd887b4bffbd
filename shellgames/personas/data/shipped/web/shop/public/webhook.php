<?php
require __DIR__ . '/../src/bootstrap.php';
require __DIR__ . '/../src/checkout.php';

if (!{{word confirm}}(file_get_contents('php://input'), $_SERVER['HTTP_X_SIGNATURE'] ?? '')) {
    http_response_code({{either 400 ;; 401 ;; 403}});
    exit('{{either bad signature ;; invalid signature ;; rejected}}');
}
