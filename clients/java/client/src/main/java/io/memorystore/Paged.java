package io.memorystore;

import java.util.Iterator;
import java.util.List;
import java.util.Objects;
import java.util.function.Function;
import java.util.stream.Stream;

/**
 * A listing whose pages are fetched as they are needed, each within the client's timeout. Every
 * iteration starts afresh.
 *
 * @param <P> a page
 * @param <T> an item
 */
public final class Paged<P, T> implements Iterable<T> {
  private final String firstToken;
  private final Function<String, P> fetch;
  private final Function<P, String> nextToken;
  private final Function<P, List<T>> items;

  Paged(
      String firstToken,
      Function<String, P> fetch,
      Function<P, String> nextToken,
      Function<P, List<T>> items) {
    this.firstToken = firstToken;
    this.fetch = fetch;
    this.nextToken = nextToken;
    this.items = items;
  }

  /** Returns the server's responses, at least one. The first is fetched at once. */
  public Stream<P> pages() {
    return Stream.iterate(fetch.apply(firstToken), Objects::nonNull, this::pageAfter);
  }

  /** Returns the items of all pages. */
  public Stream<T> stream() {
    return pages().flatMap(page -> items.apply(page).stream());
  }

  @Override
  public Iterator<T> iterator() {
    return stream().iterator();
  }

  private P pageAfter(P page) {
    var token = nextToken.apply(page);
    return token.isEmpty() ? null : fetch.apply(token);
  }
}
