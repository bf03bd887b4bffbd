<?php
// {{either Polled by the load balancer. ;; For monitoring. ;; Fails when the database is down. ;; Used by bin/release.}}
require __DIR__ . '/../src/db.php';

query('SELECT 1');
echo "{{either ok ;; OK ;; up ;; healthy}}\n";
