/**
 * Remote memory, calls and messages over RDMA verbs, TCP and shared memory. Start at {@link yonder.Client}.
 *
 * <p>Any thread may use or close any handle. A call that takes a {@link java.nio.ByteBuffer} uses the bytes
 * between its position and its limit, and moves neither. Every failure is a {@link yonder.YonderException}.
 *
 * <p>Records such as {@link yonder.RegionInfo} are the library's reports. Later releases may add components to them,
 * so read them by their accessors, and not by record patterns.
 */
package yonder;
