package io.memorystore.springai;

import io.memorystore.MemoryStoreClient;
import io.memorystore.v1.WindowOptions;
import java.io.File;
import org.springframework.ai.chat.memory.ChatMemory;
import org.springframework.ai.chat.memory.ChatMemoryRepository;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.boot.context.properties.PropertyMapper;
import org.springframework.context.annotation.Bean;
import org.springframework.util.StringUtils;

/** Makes MemoryStore the chat memory in place of Spring AI's, unless you define your own bean. */
@AutoConfiguration(
    beforeName =
        "org.springframework.ai.model.chat.memory.autoconfigure.ChatMemoryAutoConfiguration")
@EnableConfigurationProperties(MemoryStoreProperties.class)
public final class MemoryStoreAutoConfiguration {
  MemoryStoreAutoConfiguration() {}

  @Bean
  @ConditionalOnMissingBean
  MemoryStoreClient memoryStoreClient(MemoryStoreProperties properties) {
    var client = MemoryStoreClient.builder();
    var map = PropertyMapper.get();
    map.from(properties.address()).whenHasText().to(client::address);
    map.from(properties.token()).to(client::token);
    map.from(properties.tls()).to(client::tls);
    map.from(properties.caFile()).as(File::toPath).to(client::caFile);
    map.from(properties.clientCertFile()).as(File::toPath).to(client::clientCertFile);
    map.from(properties.clientKeyFile()).as(File::toPath).to(client::clientKeyFile);
    map.from(properties.timeout()).to(client::timeout);
    return client.build();
  }

  @Bean
  @ConditionalOnMissingBean(ChatMemory.class)
  MemoryStoreChatMemory memoryStoreChatMemory(
      MemoryStoreClient client, MemoryStoreProperties properties) {
    var memory = new MemoryStoreChatMemory(client).withWindowOptions(options(properties.window()));
    return StringUtils.hasLength(properties.owner())
        ? memory.withOwner(properties.owner())
        : memory;
  }

  @Bean
  @ConditionalOnMissingBean(ChatMemoryRepository.class)
  MemoryStoreChatMemoryRepository memoryStoreChatMemoryRepository(
      MemoryStoreClient client, MemoryStoreProperties properties) {
    var repository = new MemoryStoreChatMemoryRepository(client);
    var owner = properties.owner();
    return StringUtils.hasLength(owner) ? repository.withOwner(owner) : repository;
  }

  private static WindowOptions options(MemoryStoreProperties.Window window) {
    var options = WindowOptions.newBuilder();
    var map = PropertyMapper.get();
    map.from(window.maxMessages()).to(options::setMaxMessages);
    map.from(window.maxTurns()).to(options::setMaxTurns);
    map.from(window.maxTokens()).to(options::setMaxTokens);
    map.from(window.maxBytes()).to(options::setMaxBytes);
    return options
        .setStride(window.stride())
        .setOmitSystemMessage(window.omitSystemMessage())
        .build();
  }
}
