INSERT INTO customers VALUES (4, 'Rome'), (5, 'Bern');
INSERT INTO orders VALUES
  (3, 3, 99999999.99, -0.5, '2026-01-01 00:00:00', NULL, NULL, '9999-12-31', '00:00:00'),
  (4, 4, 1.28, NULL, NULL, NULL, NULL, NULL, NULL),
  (5, 5, 7, 1, '2026-05-05 05:05:05', NULL, NULL, '2026-05-05', NULL),
  (6, 2, 0, 0, '2026-06-06 06:06:06', NULL, NULL, '2026-06-06', NULL);
UPDATE orders SET price = price - 0.01, customer = 4 WHERE id IN (3, 6);
UPDATE customers SET city = 'Köln' WHERE id = 3;
UPDATE customers SET city = 'Wien' WHERE id = 1;
-- Debezium makes a deletion, a tombstone and an insertion of a new key.
UPDATE orders SET id = 7, customer = 3 WHERE id = 4;
DELETE FROM orders WHERE id = 6;
DELETE FROM customers WHERE id = 5;
INSERT INTO the_end VALUES (1);
