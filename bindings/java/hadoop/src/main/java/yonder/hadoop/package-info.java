/**
 * MapReduce's shuffle over Yonder. Configuration names {@link yonder.hadoop.YonderShuffleHandler} at the node
 * managers, and {@link yonder.hadoop.YonderShuffle} in a job.
 */
package yonder.hadoop;
