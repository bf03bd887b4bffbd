ALTER ROLE postgres PASSWORD '{{password postgres}}';
CREATE USER billing_app PASSWORD '{{password billing}}';
CREATE USER dba SUPERUSER;
CREATE USER deploy;
CREATE DATABASE billing OWNER billing_app;
\connect billing

CREATE TABLE accounts (
  id serial PRIMARY KEY,
  name varchar({{either 120 ;; 160 ;; 200}}) NOT NULL,
  {{word email}} text NOT NULL,
  plan text NOT NULL,
  active boolean NOT NULL DEFAULT true,
  created_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE invoices (
  id serial PRIMARY KEY,
  account_id integer NOT NULL REFERENCES accounts (id),
  number text NOT NULL UNIQUE,
  amount numeric({{either 10 ;; 12 ;; 14}},2) NOT NULL,
  currency char(3) NOT NULL DEFAULT 'EUR',
  status text NOT NULL,
  issued_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE payments (
  id serial PRIMARY KEY,
  invoice_id integer NOT NULL REFERENCES invoices (id),
  amount numeric({{either 10 ;; 12 ;; 14}},2) NOT NULL,
  method text NOT NULL,
  {{word reference}} text,
  paid_at timestamptz NOT NULL
);
CREATE INDEX payments_invoice_id ON payments (invoice_id);

CREATE TABLE audit_log (
  id bigserial PRIMARY KEY,
  {{word actor}} text NOT NULL,
  action text NOT NULL,
  invoice_id integer,
  logged_at timestamptz NOT NULL DEFAULT now()
);

ALTER TABLE accounts OWNER TO billing_app;
ALTER TABLE invoices OWNER TO billing_app;
ALTER TABLE payments OWNER TO billing_app;
ALTER TABLE audit_log OWNER TO billing_app;
GRANT SELECT ON ALL TABLES IN SCHEMA public TO deploy;
