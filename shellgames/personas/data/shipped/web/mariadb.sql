ALTER USER 'root'@'localhost' IDENTIFIED BY '{{password mysql-root}}';
CREATE DATABASE shop;
CREATE USER 'shop'@'localhost' IDENTIFIED BY '{{password shop}}';
GRANT ALL ON shop.* TO 'shop'@'localhost';
USE shop;

CREATE TABLE admins (
  id int unsigned NOT NULL AUTO_INCREMENT PRIMARY KEY,
  username varchar(64) NOT NULL UNIQUE,
  password_hash varchar(255) NOT NULL,
  role enum('owner','staff') NOT NULL DEFAULT 'staff',
  created_at datetime NOT NULL DEFAULT now()
);

CREATE TABLE customers (
  id int unsigned NOT NULL AUTO_INCREMENT PRIMARY KEY,
  email varchar({{either 160 ;; 190 ;; 255}}) NOT NULL UNIQUE,
  password_hash varchar(255) NOT NULL,
  first_name varchar({{either 64 ;; 80 ;; 100}}) NOT NULL,
  last_name varchar({{either 64 ;; 80 ;; 100}}) NOT NULL,
  phone varchar({{either 20 ;; 24 ;; 32}}),
  {{word town}} varchar(80),
  {{word newsletter}} boolean NOT NULL DEFAULT 0,
  created_at datetime NOT NULL DEFAULT now()
);

CREATE TABLE products (
  id int unsigned NOT NULL AUTO_INCREMENT PRIMARY KEY,
  sku varchar({{either 16 ;; 24 ;; 32}}) NOT NULL UNIQUE,
  name varchar({{either 120 ;; 150 ;; 200}}) NOT NULL,
  price decimal(10,2) NOT NULL,
  stock int NOT NULL DEFAULT 0,
  {{word active}} boolean NOT NULL DEFAULT 1
);

CREATE TABLE orders (
  id int unsigned NOT NULL AUTO_INCREMENT PRIMARY KEY,
  customer_id int unsigned NOT NULL,
  status varchar(16) NOT NULL DEFAULT 'new',
  total decimal(10,2) NOT NULL,
  {{word payment}} varchar({{either 40 ;; 48 ;; 64}}),
  created_at datetime NOT NULL DEFAULT now(),
  FOREIGN KEY (customer_id) REFERENCES customers (id)
);

CREATE TABLE order_items (
  id int unsigned NOT NULL AUTO_INCREMENT PRIMARY KEY,
  order_id int unsigned NOT NULL,
  product_id int unsigned NOT NULL,
  quantity smallint unsigned NOT NULL,
  price decimal(10,2) NOT NULL,
  FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE,
  FOREIGN KEY (product_id) REFERENCES products (id)
);
