package org.springframework.ai.bedrock.converse;

/** Stands in for a block of Bedrock's module, with its name, constructor and JSON properties. */
record BedrockReasoningContent(String text, String signature, byte[] redactedContent) {}
