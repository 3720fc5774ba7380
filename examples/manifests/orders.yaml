# Orders in Avro from Kafka, enriched from PostgreSQL, with daily totals upserted back and Parquet on S3.
# examples/src/orders.rs has the tables. The image needs the `cloud` and `orders` features.
#   kubectl create secret generic orders --from-literal=AWS_ACCESS_KEY_ID=... --from-literal=AWS_SECRET_ACCESS_KEY=... \
#     --from-literal=DATABASE_URL='postgres://riffle:...@shop-db/shop?sslmode=require' \
#     --from-literal=REGISTRY_URL=https://riffle:...@schema-registry:8081
apiVersion: riffle.dev/v1alpha1
kind: FlinkJob
metadata:
  name: orders
spec:
  image: localhost/riffle-examples:dev # or your build of examples/Dockerfile
  job:
    args:
      - orders
      - --servers=kafka-bootstrap.kafka.svc:9092
      - --zone=Europe/Berlin
      - --output=s3://your-bucket/orders
    parallelism: 2
  flinkConfiguration:
    # Totals reach the table at each checkpoint. Files stay open across them.
    execution.checkpointing.interval: 5s
    execution.checkpointing.dir: s3://your-bucket/checkpoints
    s3.region: eu-west-1
  podTemplate:
    spec:
      containers:
        - name: flink-main-container
          envFrom: [{secretRef: {name: orders}}]
