<?php

function {{word config}}(string $name): string
{
    static $values;
    $values ??= parse_ini_file(__DIR__ . '/../.env', false, INI_SCANNER_RAW);

    return $values[$name] ?? throw new RuntimeException("{{either $name is not set ;; Missing $name in .env ;; No setting $name}}");
}

function db(): PDO
{
    static $pdo;

    return $pdo ??= new PDO(
        sprintf('mysql:host=%s;dbname=%s;charset=utf8mb4', {{word config}}('DB_HOST'), {{word config}}('DB_NAME')),
        {{word config}}('DB_USER'),
        {{word config}}('DB_PASSWORD'),
        [PDO::ATTR_DEFAULT_FETCH_MODE => PDO::FETCH_ASSOC]
    );
}

// {{either Always pass values as parameters. ;; Prepare, run, and fetch everything. ;; Returns all rows, so mind the LIMIT. ;; Use this, not db()->query().}}
function query(string $sql, array ${{word params}} = []): array
{
    ${{word statement}} = db()->prepare($sql);
    ${{word statement}}->execute(${{word params}});

    return ${{word statement}}->fetchAll();
}
