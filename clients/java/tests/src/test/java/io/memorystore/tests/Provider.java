package io.memorystore.tests;

import static io.memorystore.tests.Support.json;

import com.google.genai.Client;
import com.google.genai.types.HttpOptions;
import org.springframework.ai.anthropic.AnthropicChatModel;
import org.springframework.ai.anthropic.AnthropicChatOptions;
import org.springframework.ai.chat.model.ChatModel;
import org.springframework.ai.google.genai.GoogleGenAiChatModel;
import org.springframework.ai.google.genai.GoogleGenAiChatOptions;
import org.springframework.ai.ollama.OllamaChatModel;
import org.springframework.ai.ollama.api.OllamaApi;
import org.springframework.ai.ollama.api.OllamaChatOptions;
import org.springframework.ai.openai.OpenAiChatModel;
import org.springframework.ai.openai.OpenAiChatOptions;

/** Spring AI's real models, each with the responses in which its provider thinks and answers. */
enum Provider {
  ANTHROPIC(
      "{'id':'m','type':'message','role':'assistant','model':'m','stop_reason':'end_turn',"
          + "'usage':{'input_tokens':1,'output_tokens':1},'content':[%s]}",
      "{'type':'thinking','thinking':'Hm.','signature':'c2ln'},"
          + "{'type':'redacted_thinking','data':'cmVk'},"
          + "{'type':'tool_use','id':'c1','name':'temperature','input':{'city':'Oslo'}}",
      "{'type':'text','text':'12 C'}"),
  GOOGLE(
      "{'modelVersion':'m','candidates':[{'finishReason':'STOP','content':"
          + "{'role':'model','parts':[%s]}}]}",
      "{'functionCall':{'name':'temperature','args':{'city':'Oslo'}},'thoughtSignature':'c2ln'}",
      "{'text':'Hm.','thought':true},{'text':'12 C'}"),
  OPENAI(
      "{'id':'r','object':'chat.completion','created':1,'model':'m','choices':[{'index':0,%s}]}",
      "'finish_reason':'tool_calls','message':{'role':'assistant','reasoning_content':'Hm.',"
          + "'tool_calls':[{'id':'c1','type':'function','function':"
          + "{'name':'temperature','arguments':'{\\'city\\':\\'Oslo\\'}'},"
          + "'extra_content':{'google':{'thought_signature':'c2ln'}}}]}",
      "'finish_reason':'stop','message':{'role':'assistant','content':'12 C'}"),
  OLLAMA(
      "{'model':'m','created_at':'2026-01-01T00:00:00Z','done':true,'done_reason':'stop',"
          + "'message':{'role':'assistant',%s}}",
      "'content':'','thinking':'Hm.','tool_calls':"
          + "[{'id':'c1','function':{'name':'temperature','arguments':{'city':'Oslo'}}}]",
      "'content':'12 C'");

  final String toolCall;
  final String answer;

  Provider(String response, String toolCall, String answer) {
    this.toolCall = json(response.formatted(toolCall));
    this.answer = json(response.formatted(answer));
  }

  /** Returns the model, which calls nothing but this URL. */
  ChatModel model(String url) {
    return switch (this) {
      case ANTHROPIC ->
          AnthropicChatModel.builder()
              .options(AnthropicChatOptions.builder().baseUrl(url).apiKey("none").build())
              .build();
      case GOOGLE ->
          GoogleGenAiChatModel.builder()
              .genAiClient(
                  Client.builder()
                      .vertexAI(false)
                      .apiKey("none")
                      .httpOptions(HttpOptions.builder().baseUrl(url).build())
                      .build())
              .options(GoogleGenAiChatOptions.builder().model("m").build())
              .build();
      case OPENAI ->
          OpenAiChatModel.builder()
              .options(OpenAiChatOptions.builder().baseUrl(url).apiKey("none").build())
              .build();
      case OLLAMA ->
          OllamaChatModel.builder()
              .ollamaApi(OllamaApi.builder().baseUrl(url).build())
              .options(OllamaChatOptions.builder().model("m").build())
              .build();
    };
  }
}
