<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>yonder</groupId>
  <artifactId>yonder-parent</artifactId>
  <version>0.1.0</version>
  <packaging>pom</packaging>
  <description>Yonder for Java, Jetty and Hadoop</description>

  <licenses>
    <license>
      <name>Apache-2.0</name>
    </license>
  </licenses>

  <modules>
    <module>core</module>
    <module>jetty</module>
    <module>hadoop</module>
  </modules>

  <properties>
    <maven.compiler.release>17</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <!-- A folder in which Cargo has built the library and the program. Without one, they are built. -->
    <yonder.built/>
    <!-- Tests are too short to repay the optimising compiler. Benchmarks clear this. -->
    <test.flags>-XX:TieredStopAtLevel=1 -XX:+UseSerialGC</test.flags>
    <module.flags/>
  </properties>

  <dependencyManagement>
    <dependencies>
      <dependency>
        <groupId>yonder</groupId>
        <artifactId>yonder</artifactId>
        <version>${project.version}</version>
      </dependency>
      <dependency>
        <groupId>yonder</groupId>
        <artifactId>yonder</artifactId>
        <version>${project.version}</version>
        <type>test-jar</type>
        <scope>test</scope>
      </dependency>
    </dependencies>
  </dependencyManagement>

  <dependencies>
    <dependency>
      <groupId>org.junit.jupiter</groupId>
      <artifactId>junit-jupiter</artifactId>
      <version>5.14.5</version>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-resources-plugin</artifactId>
        <version>3.3.1</version>
      </plugin>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.14.1</version>
        <configuration>
          <compilerArgs>
            <!-- A guard's block need not name it, and Hadoop's jars name paths that they lack. -->
            <arg>-Xlint:all,-try,-path</arg>
            <arg>-Xdoclint:all,-missing</arg>
            <arg>-Werror</arg>
            <arg>-proc:none</arg>
          </compilerArgs>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <version>3.5.4</version>
        <configuration>
          <argLine>${test.flags} ${module.flags}</argLine>
          <systemPropertyVariables>
            <yonder.program>${project.basedir}/../core/target/yonder</yonder.program>
            <junit.jupiter.execution.timeout.default>5m</junit.jupiter.execution.timeout.default>
          </systemPropertyVariables>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-jar-plugin</artifactId>
        <version>3.4.2</version>
      </plugin>
      <plugin>
        <artifactId>maven-checkstyle-plugin</artifactId>
        <version>3.6.0</version>
        <configuration>
          <configLocation>checkstyle.xml</configLocation>
          <includeTestSourceDirectory>true</includeTestSourceDirectory>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
