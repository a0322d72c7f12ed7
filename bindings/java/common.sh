# shellcheck shell=bash
# What the scripts that run Maven share. Source it in the repository's root.

# shellcheck source=scripts/common.sh
. scripts/common.sh

need default-jdk-headless:javac maven:mvn binutils:strip iproute2:ip util-linux:unshare hostname:hostname

# An array, so that it can follow another command.
# shellcheck disable=SC2034 # The scripts use it.
maven=(env "MAVEN_OPTS=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC ${MAVEN_OPTS:-}"
  mvn --batch-mode --no-transfer-progress --file bindings/java/pom.xml)
