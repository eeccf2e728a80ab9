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
    <!-- Generated classes refuse a protobuf runtime that is older than protoc, and applications
         pin their own runtime. So protoc is kept older than protobuf.version. -->
    <protoc.version>4.33.2</protoc.version>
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
      <!-- Generates the package io.memorystore.v1 into target/generated-sources/protobuf. -->
      <plugin>
        <groupId>io.github.ascopes</groupId>
        <artifactId>protobuf-maven-plugin</artifactId>
        <!-- Version 4 and later need Maven 3.9. -->
        <version>3.10.3</version>
        <configuration>
          <protocVersion>${protoc.version}</protocVersion>
          <sourceDirectories>
            <sourceDirectory>${project.basedir}/../../../proto</sourceDirectory>
          </sourceDirectories>
          <binaryMavenPlugins>
            <binaryMavenPlugin>
              <groupId>io.grpc</groupId>
              <artifactId>protoc-gen-grpc-java</artifactId>
              <version>${grpc.version}</version>
            </binaryMavenPlugin>
          </binaryMavenPlugins>
        </configuration>
        <executions>
          <execution>
            <goals>
              <goal>generate</goal>
            </goals>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <executions>
          <!-- Generated code has compiler warnings, so it is compiled first and without lint. -->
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
