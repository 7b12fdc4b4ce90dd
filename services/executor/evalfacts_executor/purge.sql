-- The one way to remove a run's facts: all of a sealed run, in exchange for its tombstone.
-- Does nothing for a run that is not sealed, or is gone.
create function purge_run(p_run text, p_actor text, p_reason text, p_digest text) returns void
language plpgsql security definer set search_path = executor, pg_temp as $$
begin
    -- Whoever stores a late reply holds this lock, and stores nothing once the row is gone.
    perform from run_states where run_id = p_run and state = 'sealed' for update;
    if not found then
        return;
    end if;
    insert into tombstones (run_id, number, project, suite, plan_id, started_by, actor, reason, digest)
    select id, number, project, suite, plan_id, actor, p_actor, p_reason, p_digest from runs where id = p_run;
    insert into purged_attempts select attempt_id, run_id from starts where run_id = p_run;
    -- In the order of their foreign keys.
    delete from results where run_id = p_run;
    delete from starts where run_id = p_run;
    perform erase_by('run_id', array[p_run]), erase_responses(p_run);
    delete from runs where id = p_run;
end $$;
