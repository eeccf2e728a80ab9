<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>io.memorystore</groupId>
    <artifactId>memorystore-parent</artifactId>
    <version>0.1.0</version>
  </parent>

  <artifactId>memorystore-client</artifactId>
  <description>The Java client of MemoryStore, a conversation store for AI agents.</description>

  <properties>
    <module.name>io.memorystore</module.name>
  </properties>

  <dependencies>
    <dependency>
      <groupId>com.google.protobuf</groupId>
      <artifactId>protobuf-java</artifactId>
      <version>${protobuf.version}</version>
    </dependency>
    <dependency>
      <groupId>io.grpc</groupId>
      <artifactId>grpc-protobuf</artifactId>
      <version>${grpc.version}</version>
    </dependency>
    <dependency>
      <groupId>io.grpc</groupId>
      <artifactId>grpc-stub</artifactId>
      <version>${grpc.version}</version>
    </dependency>
    <dependency>
      <groupId>io.grpc</groupId>
      <artifactId>grpc-netty-shaded</artifactId>
      <version>${grpc.version}</version>
      <scope>runtime</scope>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <executions>
          <!-- Generated code is compiled apart, without lint. -->
          <execution>
            <id>stubs</id>
            <phase>process-sources</phase>
            <goals>
              <goal>compile</goal>
            </goals>
            <configuration>
              <includes>io/memorystore/v1/*.java</includes>
              <compilerArgs combine.self="override"/>
              <failOnWarning>false</failOnWarning>
            </configuration>
          </execution>
          <execution>
            <id>default-compile</id>
            <configuration>
              <includes>io/memorystore/*.java</includes>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-source-plugin</artifactId>
      </plugin>
    </plugins>
  </build>
</project>
