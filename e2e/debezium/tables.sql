CREATE TABLE customers (id int PRIMARY KEY, city text);
CREATE TABLE orders (
  id bigint PRIMARY KEY, customer int, price numeric(10, 2), weight numeric,
  placed timestamp(6), packed timestamp(3), paid timestamptz, due date, slot time
);
CREATE TABLE the_end (id int PRIMARY KEY);
ALTER TABLE customers REPLICA IDENTITY FULL;
ALTER TABLE orders REPLICA IDENTITY FULL;

INSERT INTO customers VALUES (1, 'Oslo'), (2, 'Köln'), (3, 'Oslo');
INSERT INTO orders VALUES
  (1, 1, 12.50, 0.125, '2026-03-29 02:30:00.123456', '2026-03-29 02:30:00.123', '2026-03-29 02:30:00.5+02', '2026-04-01', '08:15:00'),
  (2, 2, -1.29, 1200, '1969-12-31 23:59:59.999999', '1969-12-31 23:59:59', '2026-10-25 00:30:00+00', '1969-12-31', '23:59:59.25');
