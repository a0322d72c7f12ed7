package yonder;

import java.util.Optional;

/**
 * Where a run of a region's bytes is.
 *
 * @param link how this client reaches it, unless it cannot now
 */
public record Placement(long offset, long length, String node, Optional<LinkKind> link, boolean encrypted) {
  Placement(Fields it) {
    this(it.number(), it.number(), it.text(), it.optional(kind -> kind.word(LinkKind.class)), it.flag());
  }
}
