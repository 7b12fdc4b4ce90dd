-- The one way to remove the planner's facts: whole recordings, with the plans that were drawn from them.
-- Once for a run, since its recording may be applied again afterwards.
create function purge_run(p_run text, p_project text, p_recordings text[], p_plans text[]) returns void
language plpgsql security definer set search_path = planner, pg_temp as $$
declare
    recordings bigint[] := array(
        select id from collections where project = p_project and kind = 'recorded_rows' and hash = any(p_recordings));
    case_lists bigint[];
begin
    insert into purges (run_id) values (p_run) on conflict do nothing;
    if not found or recordings = '{}' then
        return;
    end if;
    with gone as (
        delete from plans where project = p_project and (id = any(p_plans) or recording = any(recordings))
        returning id, cases
    ), noted as (
        insert into purged_plans select id, p_project from gone on conflict do nothing
    )
    select array_agg(cases) into case_lists from gone;
    case_lists := array(select unnest(case_lists) except select cases from plans where project = p_project);
    delete from plan_cases where collection = any(case_lists);
    delete from recorded_rows where collection = any(recordings);
    delete from collections where project = p_project and id = any(recordings || case_lists);
end $$;
