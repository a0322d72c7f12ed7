<?xml version="1.0" encoding="UTF-8"?>
<configuration>
  <!-- MapReduce on YARN, on the local file system. -->
  <property name="mapreduce.framework.name" value="yarn"/>
  <property name="yarn.nodemanager.aux-services" value="mapreduce_shuffle"/>
  <property name="mapreduce.shuffle.port" value="0"/>
  <property name="yarn.resourcemanager.scheduler.class" value="org.apache.hadoop.yarn.server.resourcemanager.scheduler.fifo.FifoScheduler"/>
  <property name="yarn.minicluster.yarn.nodemanager.resource.memory-mb" value="16384"/>
  <property name="yarn.app.mapreduce.am.staging-dir" value="${test.folder}/staging"/>
  <property name="mapreduce.jobhistory.intermediate-done-dir" value="${test.folder}/history"/>
  <!-- Otherwise a task's change of the default file system's working folder hides its partition file. -->
  <property name="fs.file.impl.disable.cache" value="true"/>
  <property name="hadoop.tmp.dir" value="${test.folder}/tmp"/>
  <property name="yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage" value="100"/>
  <property name="mapreduce.map.speculative" value="false"/>
  <property name="mapreduce.reduce.speculative" value="false"/>

  <!-- Small, cheap processes. -->
  <property name="yarn.app.mapreduce.am.command-opts" value="-Xmx512m ${test.flags}"/>
  <property name="mapreduce.map.java.opts" value="-Xmx512m ${test.flags}"/>
  <property name="mapreduce.reduce.java.opts" value="-Xmx512m ${test.flags}"/>
  <property name="test.flags" value="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData --add-opens=java.base/java.lang=ALL-UNNAMED"/>
  <property name="mapreduce.task.io.sort.mb" value="16"/>

  <!-- Short waits. -->
  <property name="yarn.resourcemanager.nodemanagers.heartbeat-interval-ms" value="100"/>
  <property name="yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms" value="100"/>
  <property name="mapreduce.client.completion.pollinterval" value="200"/>
  <property name="mapreduce.client.progressmonitor.pollinterval" value="200"/>
  <property name="mapreduce.task.progress-report.interval" value="200"/>
  <property name="yarn.nodemanager.process-kill-wait.ms" value="100"/>
  <!-- Raise this to read the containers' logs. A node manager then takes 10 s more to stop. -->
  <property name="yarn.nodemanager.log.retain-seconds" value="0"/>
  <property name="mapreduce.reduce.shuffle.retry-delay.max.ms" value="2000"/>
  <property name="mapreduce.reduce.shuffle.max-fetch-failures-notifications" value="1"/>
</configuration>
