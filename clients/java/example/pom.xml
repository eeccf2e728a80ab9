<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>org.springframework.boot</groupId>
    <artifactId>spring-boot-starter-parent</artifactId>
    <version>4.2.0</version>
    <relativePath/>
  </parent>

  <groupId>example</groupId>
  <artifactId>memorystore-example</artifactId>
  <version>0.1.0</version>

  <dependencies>
    <dependency>
      <groupId>io.memorystore</groupId>
      <artifactId>memorystore-client</artifactId>
      <version>0.1.0</version>
    </dependency>

    <!-- The rest is for SpringAgent only. -->
    <dependency>
      <groupId>io.memorystore</groupId>
      <artifactId>memorystore-spring-ai</artifactId>
      <version>0.1.0</version>
    </dependency>
    <dependency>
      <groupId>org.springframework.ai</groupId>
      <artifactId>spring-ai-client-chat</artifactId>
      <version>2.0.2</version>
    </dependency>
    <dependency>
      <groupId>org.springframework.boot</groupId>
      <artifactId>spring-boot-starter</artifactId>
    </dependency>
  </dependencies>
</project>
