-- The one way to remove judgments: all of a run's, in every evaluation.
create function purge_run(p_run text) returns void
language plpgsql security definer set search_path = judge, pg_temp as $$
begin
    -- Whoever adds judgments holds one of these locks, and adds nothing once the row is gone.
    perform from evaluation_states
    where evaluation_id in (select id from evaluations where run_id = p_run) for update;
    perform close_run(p_run);
    perform erase_by('evaluation_id', array(select id from evaluations where run_id = p_run));
    perform erase_by('run_id', array[p_run]);
end $$;

create trigger a_purged_run_stays_away before insert on evaluations for each row execute function refuse_purged();
