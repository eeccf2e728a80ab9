/** Fetches page after page. Only an empty token ends the walk: an empty page does not. */
export async function* pages<Request, Page extends { nextPageToken: string }>(
  request: Request,
  fetch: (request: Request) => Promise<Page>,
): AsyncGenerator<Page, void> {
  for (let next = request; ; ) {
    const page = await fetch(next);
    yield page;
    if (!page.nextPageToken) return;
    next = { ...request, pageToken: page.nextPageToken };
  }
}
