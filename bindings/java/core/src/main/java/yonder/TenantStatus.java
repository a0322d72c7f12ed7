package yonder;

import java.util.Map;

/**
 * One tenant at one node.
 *
 * @param memory the bytes of its regions and buffers
 * @param traffic what its clients have sent through the node, calls and messages included
 * @param byRegion the same for the regions that it has used most
 */
public record TenantStatus(String node, String tenant, Limits limits, long memory, long regions, long services,
    long clients, long refusals, Traffic traffic, Map<String, Traffic> byRegion) {
  /** Sums of operations. */
  public record Traffic(long operations, long bytesRead, long bytesWritten) {
    Traffic(Fields it) {
      this(it.number(), it.number(), it.number());
    }
  }

  TenantStatus(Fields it) {
    this(it.text(), it.text(), new Limits(it), it.number(), it.number(), it.number(), it.number(), it.number(),
        new Traffic(it), it.map(Fields::text, Traffic::new));
  }
}
