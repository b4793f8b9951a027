/** The file that job.py describes. */
public class Job {
  public String broker, group, topic, alerts_topic, model, state, scores_file, checked_before;
  public Float[][] profiles;
  public double threshold, warm_up_s, commit_s;
  public int batch, batch_wait_ms, threads, cache_mb;
}
