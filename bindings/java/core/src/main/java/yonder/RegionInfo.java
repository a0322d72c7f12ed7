package yonder;

import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * A region as the cluster lists it.
 *
 * @param tenant its owner
 * @param nodes those that hold its bytes
 * @param access what the asking tenant may do with it
 * @param grants the other tenants that may use it
 */
public record RegionInfo(Optional<String> name, String tenant, long size, List<String> nodes, Atomics atomics,
    boolean tiedToClient, boolean durable, Access access, Map<String, Access> grants) {
  RegionInfo(Fields it) {
    this(it.optional(Fields::text), it.text(), it.number(), it.list(Fields::text), it.word(Atomics.class),
        it.flag(), it.flag(), it.word(Access.class), it.map(Fields::text, grant -> grant.word(Access.class)));
  }
}
