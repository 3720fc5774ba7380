SELECT window_start, window_end, window_time, product, COUNT(*), SUM(price)
FROM TABLE(TUMBLE(TABLE orders, DESCRIPTOR(ts), INTERVAL '1' MINUTE)) GROUP BY window_start, window_end, window_time, product

SELECT window_start, COUNT(DISTINCT customer), MAX(price)
FROM TUMBLE(TABLE orders, DESCRIPTOR(ts), INTERVAL '40' SECOND, INTERVAL '-5' SECOND) WHERE product <> 'jam' GROUP BY window_start, window_end

SELECT window_end, COUNT(*)
FROM TUMBLE(DATA => TABLE orders, TIMECOL => DESCRIPTOR(ts), SIZE => INTERVAL '1' MINUTE) GROUP BY window_start, window_end

SELECT window_start, window_end, product, COUNT(*), AVG(quantity), MIN(customer), COUNT(DISTINCT customer)
FROM HOP(TABLE orders, DESCRIPTOR(ts), INTERVAL '20' SECOND, INTERVAL '1' MINUTE) GROUP BY window_start, window_end, product

SELECT window_start, window_end, SUM(quantity), COUNT(DISTINCT currency)
FROM CUMULATE(TABLE orders, DESCRIPTOR(ts), INTERVAL '15' SECOND, INTERVAL '1' MINUTE) GROUP BY window_start, window_end

SELECT window_start, window_end, customer, COUNT(*), COUNT(DISTINCT product), MAX(price)
FROM SESSION(TABLE orders PARTITION BY customer, DESCRIPTOR(ts), INTERVAL '12' SECOND) GROUP BY window_start, window_end, customer

SELECT window_start, window_end, COUNT(*) FROM SESSION(TABLE orders, DESCRIPTOR(ts), INTERVAL '8' SECOND) GROUP BY window_start, window_end

SELECT id, window_start, window_end, window_time FROM SESSION(TABLE orders PARTITION BY product, DESCRIPTOR(ts), INTERVAL '12' SECOND)

-- Only Flink updates: it does not see that each group is complete with its window.
SELECT window_start, window_end, product, COUNT(*)
FROM SESSION(TABLE orders, DESCRIPTOR(ts), INTERVAL '8' SECOND) GROUP BY window_start, window_end, product

SELECT * FROM TUMBLE(TABLE rates, DESCRIPTOR(ts), INTERVAL '1' MINUTE)

SELECT rate, window_start, window_end FROM HOP(TABLE rates, DESCRIPTOR(ts), INTERVAL '20' SECOND, INTERVAL '50' SECOND)

SELECT rate, window_start, window_end FROM CUMULATE(TABLE rates, DESCRIPTOR(ts), INTERVAL '20' SECOND, INTERVAL '1' MINUTE)

SELECT window_start, COUNT(*) FROM TUMBLE(TABLE orders, DESCRIPTOR(ts), INTERVAL '1' MINUTE) GROUP BY window_start

SELECT window_end, COUNT(*), MAX(window_start) FROM HOP(TABLE orders, DESCRIPTOR(ts), INTERVAL '30' SECOND, INTERVAL '1' MINUTE)
WHERE window_end > TIMESTAMP '2026-05-01 10:01:00' GROUP BY window_start, window_end

SELECT window_start, product, COUNT(*)
FROM TUMBLE(TABLE orders, DESCRIPTOR(ts), INTERVAL '1' MINUTE) GROUP BY window_start, window_end, ROLLUP (product)

CREATE VIEW times AS SELECT ts FROM orders WHERE product = 'tea' UNION ALL SELECT ts FROM shipments;
SELECT window_end, COUNT(*)
FROM TABLE(TUMBLE((SELECT ts FROM times), DESCRIPTOR(ts), INTERVAL '1' MINUTE))
GROUP BY window_start, window_end

CREATE VIEW small AS SELECT window_time AS rt, product, COUNT(*) AS n
FROM TUMBLE(TABLE orders, DESCRIPTOR(ts), INTERVAL '10' SECOND) GROUP BY window_start, window_end, window_time, product;
SELECT window_start, SUM(n), MAX(n) FROM TUMBLE(TABLE small, DESCRIPTOR(rt), INTERVAL '1' MINUTE) GROUP BY window_start, window_end

SELECT window_end, MAX(n) FROM (
  SELECT window_start, window_end, product, COUNT(*) AS n
  FROM HOP(TABLE orders, DESCRIPTOR(ts), INTERVAL '30' SECOND, INTERVAL '1' MINUTE) GROUP BY window_start, window_end, product
) GROUP BY window_start, window_end

SELECT TUMBLE_START(ts, INTERVAL '1' MINUTE), TUMBLE_END(ts, INTERVAL '1' MINUTE), TUMBLE_ROWTIME(ts, INTERVAL '1' MINUTE), product, COUNT(*)
FROM orders GROUP BY product, TUMBLE(ts, INTERVAL '1' MINUTE)

SELECT HOP_START(ts, INTERVAL '20' SECOND, INTERVAL '50' SECOND), HOP_END(ts, INTERVAL '20' SECOND, INTERVAL '50' SECOND),
  HOP_ROWTIME(ts, INTERVAL '20' SECOND, INTERVAL '50' SECOND), SUM(quantity)
FROM orders GROUP BY HOP(ts, INTERVAL '20' SECOND, INTERVAL '50' SECOND) HAVING COUNT(*) > 2

SELECT customer, SESSION_START(ts, INTERVAL '12' SECOND), SESSION_END(ts, INTERVAL '12' SECOND), SESSION_ROWTIME(ts, INTERVAL '12' SECOND), COUNT(*)
FROM orders GROUP BY customer, SESSION(ts, INTERVAL '12' SECOND)

SELECT TUMBLE_END(rt, INTERVAL '1' MINUTE), MAX(n) FROM (
  SELECT TUMBLE_ROWTIME(ts, INTERVAL '20' SECOND) AS rt, COUNT(*) AS n FROM orders GROUP BY TUMBLE(ts, INTERVAL '20' SECOND)
) GROUP BY TUMBLE(rt, INTERVAL '1' MINUTE)

-- Late rows.
SELECT window_end, name, SUM(n), COUNT(*) FROM TUMBLE(TABLE clicks, DESCRIPTOR(ts), INTERVAL '5' SECOND) GROUP BY window_start, window_end, name

SELECT window_end, name, SUM(n) FROM HOP(TABLE clicks, DESCRIPTOR(ts), INTERVAL '5' SECOND, INTERVAL '15' SECOND) GROUP BY window_start, window_end, name

SELECT window_end, name, SUM(n) FROM CUMULATE(TABLE clicks, DESCRIPTOR(ts), INTERVAL '5' SECOND, INTERVAL '20' SECOND) GROUP BY window_start, window_end, name

SELECT window_start, window_end, name, SUM(n)
FROM SESSION(TABLE clicks PARTITION BY name, DESCRIPTOR(ts), INTERVAL '5' SECOND) GROUP BY window_start, window_end, name

SELECT HOP_END(ts, INTERVAL '5' SECOND, INTERVAL '15' SECOND), name, SUM(n) FROM clicks GROUP BY HOP(ts, INTERVAL '5' SECOND, INTERVAL '15' SECOND), name

SELECT SESSION_START(ts, INTERVAL '5' SECOND), name, SUM(n) FROM clicks GROUP BY SESSION(ts, INTERVAL '5' SECOND), name

SELECT n, window_end FROM TUMBLE(TABLE clicks, DESCRIPTOR(ts), INTERVAL '5' SECOND)

-- Daylight saving.
SET 'table.local-time-zone' = 'Europe/Berlin';
SELECT window_start, window_end, window_time, SUM(n), COUNT(*)
FROM TUMBLE(TABLE readings, DESCRIPTOR(ts), INTERVAL '1' DAY) GROUP BY window_start, window_end, window_time

SET 'table.local-time-zone' = 'Europe/Berlin';
SELECT window_start, window_end, window_time, SUM(n), COUNT(*)
FROM TUMBLE(TABLE readings, DESCRIPTOR(ts), INTERVAL '1' HOUR) GROUP BY window_start, window_end, window_time

SET 'table.local-time-zone' = 'Europe/Berlin';
SELECT window_start, window_end, SUM(n) FROM HOP(TABLE readings, DESCRIPTOR(ts), INTERVAL '1' HOUR, INTERVAL '2' HOUR) GROUP BY window_start, window_end

SET 'table.local-time-zone' = 'Europe/Berlin';
SELECT n, window_start, window_time FROM TUMBLE(TABLE readings, DESCRIPTOR(ts), INTERVAL '30' MINUTE)

SET 'table.local-time-zone' = 'Europe/Berlin';
SELECT TUMBLE_START(ts, INTERVAL '1' DAY), TUMBLE_ROWTIME(ts, INTERVAL '1' DAY), SUM(n) FROM readings GROUP BY TUMBLE(ts, INTERVAL '1' DAY)

-- No window of processing time ends before the input does.
SELECT window_start, COUNT(*) FROM TUMBLE(TABLE orders, DESCRIPTOR(pt), INTERVAL '99' DAY) GROUP BY window_start, window_end

SELECT COUNT(*) FROM orders GROUP BY SESSION(pt, INTERVAL '1' DAY), product

SELECT window_end, COUNT(*) FROM TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' MINUTE) GROUP BY window_start, window_end

-- Only Flink fails: it wants a size that is a multiple of the slide.
SELECT window_end, COUNT(*) FROM HOP(TABLE orders, DESCRIPTOR(ts), INTERVAL '20' SECOND, INTERVAL '50' SECOND) GROUP BY window_start, window_end

-- Only Flink fails: it has no windows of months.
SELECT window_end, COUNT(*) FROM TUMBLE(TABLE orders, DESCRIPTOR(ts), INTERVAL '1' MONTH) GROUP BY window_start, window_end

CREATE VIEW latest AS SELECT * FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY customer ORDER BY ts DESC) AS rn FROM orders) WHERE rn = 1;
SELECT window_end, COUNT(*), MAX(id) FROM TUMBLE(TABLE latest, DESCRIPTOR(ts), INTERVAL '1' DAY) GROUP BY window_start, window_end

SELECT window_end, ROUND(VAR_SAMP(CAST(price AS DOUBLE)), 6)
FROM HOP(TABLE orders, DESCRIPTOR(ts), INTERVAL '20' SECOND, INTERVAL '1' MINUTE) GROUP BY window_start, window_end

-- Weeks from Monday, and months.
SET 'table.local-time-zone' = 'Europe/Berlin';
SELECT SUM(n) FROM TUMBLE(TABLE readings, DESCRIPTOR(ts), INTERVAL '7' DAY, INTERVAL '4' DAY) GROUP BY window_start, window_end

SET 'table.local-time-zone' = 'Europe/Berlin';
SELECT SUM(n) FROM readings GROUP BY DATE_FORMAT(ts, 'yyyy-MM')

-- Early firings.
SET 'table.local-time-zone' = 'Europe/Berlin';
SET 'table.exec.emit.early-fire.enabled' = 'true';
SET 'table.exec.emit.early-fire.delay' = '1 ms';
SELECT TUMBLE_START(ts, INTERVAL '1' DAY), SUM(n) FROM readings GROUP BY TUMBLE(ts, INTERVAL '1' DAY)

SET 'table.exec.emit.early-fire.enabled' = 'true';
SET 'table.exec.emit.early-fire.delay' = '0 ms';
SELECT HOP_END(ts, INTERVAL '1' HOUR, INTERVAL '2' HOUR), MOD(n, 2), COUNT(*) FROM readings GROUP BY HOP(ts, INTERVAL '1' HOUR, INTERVAL '2' HOUR), MOD(n, 2)

SET 'table.exec.emit.early-fire.enabled' = 'true';
SET 'table.exec.emit.early-fire.delay' = '1 s';
SELECT SUM(n) FROM TUMBLE(TABLE readings, DESCRIPTOR(ts), INTERVAL '1' DAY) GROUP BY window_start, window_end
