#!/bin/bash
# Runs Apache Kafka for the tests. TestKafka.java says more of each command.
#   run.sh serve FOLDER HOST [NODE NODES]     a broker, until its standard input is closed
#   run.sh read SERVERS TOPIC                 prints the committed values, as Kafka's own consumer sees them
set -euo pipefail
here=$(realpath "$(dirname "$0")")
class_path=$("$here/install.sh")

case ${1:-} in
  serve)
    cd "$2"
    exec 2>>log
    "$here/../certificates.sh" "$3" broker admin
    ;;
  read) ;;
  *) sed -n '2,4p' "$0" >&2; exit 2 ;;
esac
# It runs for seconds and shares its cores, so it starts fast and stays small.
exec java -Xmx512m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData -Djava.net.preferIPv4Stack=true \
  -Dorg.slf4j.simpleLogger.defaultLogLevel=warn -classpath "$class_path" TestKafka "$@"
