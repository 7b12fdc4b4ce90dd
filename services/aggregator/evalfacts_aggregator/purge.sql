-- Removes all that was projected from a run, in every evaluation.
create function purge_run(p_run text) returns void
language plpgsql security definer set search_path = aggregator, pg_temp as $$
begin
    perform close_run(p_run);
    -- Whoever stores results holds one of these locks, and stores nothing once the row is gone.
    perform from projections where run_id = p_run order by evaluation_id for update;
    perform erase_by('evaluation_id', array(select evaluation_id from projections where run_id = p_run));
    perform erase_by('run_id', array[p_run]);
end $$;

create trigger a_purged_run_stays_away before insert on projections for each row execute function refuse_purged();
