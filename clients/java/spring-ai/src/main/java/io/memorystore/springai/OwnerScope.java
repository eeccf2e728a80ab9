package io.memorystore.springai;

import io.grpc.Status;
import io.memorystore.MemoryStoreClient;
import io.memorystore.MemoryStoreException;
import io.memorystore.v1.Conversation;
import io.memorystore.v1.DeleteConversationRequest;
import io.memorystore.v1.GetConversationRequest;
import org.springframework.util.Assert;

/**
 * A client acting for one owner, or for nobody in particular if that is empty. Writes name the
 * owner and the server checks it; reads and deletions name none, so they are checked here.
 */
record OwnerScope(MemoryStoreClient client, String owner) {
  OwnerScope {
    Assert.notNull(client, "client cannot be null");
  }

  OwnerScope withOwner(String owner) {
    Assert.hasLength(owner, "owner cannot be null or empty");
    return new OwnerScope(client, owner);
  }

  void check(Conversation conversation) {
    var actual = conversation.getOwner();
    if (!owner.isEmpty() && !actual.isEmpty() && !actual.equals(owner)) {
      throw new MemoryStoreException(
          Status.Code.FAILED_PRECONDITION,
          "OWNER_MISMATCH",
          "OWNER_MISMATCH: the conversation has another owner");
    }
  }

  void delete(String conversationId) {
    if (!owner.isEmpty()) {
      var request = GetConversationRequest.newBuilder().setConversationId(conversationId).build();
      check(client.getConversation(request).getConversation());
    }
    client.deleteConversation(
        DeleteConversationRequest.newBuilder().setConversationId(conversationId).build());
  }
}
