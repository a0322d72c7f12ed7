# shellcheck shell=bash
# What the scripts that run Maven share. Source it in the repository's root.

# shellcheck source=scripts/common.sh
. scripts/common.sh

need default-jdk-headless:javac maven:mvn binutils:strip iproute2:ip util-linux:unshare hostname:hostname

maven() {
  MAVEN_OPTS="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC ${MAVEN_OPTS:-}" \
    mvn --batch-mode --no-transfer-progress --file bindings/java/pom.xml "$@"
}
