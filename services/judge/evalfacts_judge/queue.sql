-- An evaluation's queue of attempts. See runtime/work/job.py.

create function save(s evaluation_states, p_announce boolean) returns void language plpgsql as $$
begin
    update evaluation_states set
        (pool, run_pool, superseded, fault, available, taken, held, returned, last_sequence,
         calls_made, calls_saved, lapsed_overrides, updated_at)
      = (s.pool, s.run_pool, s.superseded, s.fault, s.available, s.taken, s.held, s.returned, s.last_sequence,
         s.calls_made, s.calls_saved, s.lapsed_overrides, clock_timestamp())
    where evaluation_id = s.evaluation_id;
    if p_announce then
        insert into outbox (subject, payload)
        select 'evalfacts.v1.advanced.judge.' || s.pool, event from evaluations where id = s.evaluation_id;
    end if;
end $$;

-- Tells a run's current evaluation how far the run has come, and hands it to `p_pool` if that is given,
-- which also takes it up again if it was set aside.
-- Returns how many attempts are new to it, or null if the run has no evaluation.
create function advance(p_run text, p_available bigint, p_run_pool text, p_pool text)
returns bigint language plpgsql as $$
declare
    before evaluation_states;
    s evaluation_states;
begin
    select * into before from evaluation_states
    where evaluation_id = (select id from evaluations where run_id = p_run order by number desc limit 1)
    for update;
    if not found then
        return null;
    elsif before.superseded then  -- while we waited for the lock
        return advance(p_run, p_available, p_run_pool, p_pool);
    end if;
    s := before;
    s.available := greatest(s.available, p_available);
    s.pool := coalesce(nullif(p_pool, ''), nullif(p_run_pool, s.run_pool), s.pool);
    s.run_pool := p_run_pool;
    s.fault := case when p_pool = '' then s.fault else '' end;
    if s is distinct from before then
        perform save(s, true);
    end if;
    return s.available - before.available;
end $$;

-- Stops the judging of an evaluation, or of a run's current one. Returns whether it was going.
create function set_aside(p_name text, p_fault text) returns boolean language plpgsql as $$
declare
    s evaluation_states;
begin
    select * into s from evaluation_states where fault = '' and not superseded and evaluation_id = (
        select id from evaluations where id = p_name or run_id = p_name order by number desc limit 1)
    for update;
    if found then
        s.fault := p_fault;
        perform save(s, true);
    end if;
    return found;
end $$;

-- Puts attempts back in the queue: those of dead judges, and those in `p_again`.
create function requeue(p_evaluation text, p_again bigint[]) returns void language plpgsql as $$
declare
    s evaluation_states;
begin
    select * into s from evaluation_states where evaluation_id = p_evaluation for update;
    update open_items i set holder = null where evaluation_id = p_evaluation
        and not exists (select from leases l where l.holder = i.holder and not l.fenced);
    insert into open_items (evaluation_id, attempt_sequence)
    select p_evaluation, sequence from unnest(p_again) sequence where sequence <= s.taken
    on conflict do nothing;
    select count(holder), count(*) - count(holder) into s.held, s.returned
    from open_items where evaluation_id = p_evaluation;
    perform save(s, true);
end $$;

-- Each result has an attempt's sequence number; a set, unless there was nothing to judge; and whether the
-- attempt is finished or goes back in the queue. A set whose revision is taken is not stored: it comes back
-- in `conflicts`, and nothing is claimed.
create function step(
    p_evaluation text, p_holder text, p_pools text[], p_running integer, p_want integer, p_recover boolean,
    p_sequences bigint[], p_finished boolean[], p_attempts text[], p_revisions integer[],
    p_bodies bytea[], p_calls bytea[], p_made integer[], p_saved integer[], p_lapsed integer[],
    -- With defaults, since replicas of the last version call this while they are replaced.
    p_opening bytea default null, p_places integer[] default null,
    out active boolean, out claims bigint[], out repeats bigint[], out conflicts bigint[]
) language plpgsql as $$
declare
    before evaluation_states;
    s evaluation_states;
    unfinished bigint[];
    want integer;
    untaken bigint;
    opening bytea := substr(sha256(p_opening), 1, 16);
begin
    select * into before from evaluation_states where evaluation_id = p_evaluation for update;
    active := false; claims := '{}'; repeats := '{}'; conflicts := '{}';
    if not found then return; end if;  -- purged
    s := before;
    -- A result with no open item is stored already, by this step's first try or by a judge that took over.
    conflicts := array(
        select item from unnest(p_sequences, p_attempts, p_revisions) as given (item, attempt, wanted)
        where (select true from judgment_sets
               where attempt_id = attempt and evaluation_id || '' = p_evaluation and revision = wanted)
            and (select true from open_items where evaluation_id = p_evaluation and attempt_sequence = item));
    if opening is not null then
        insert into openings values (p_evaluation, opening, p_opening) on conflict do nothing;
    end if;
    with closed as (
        delete from open_items i
        using unnest(
            p_sequences, p_finished, p_attempts, p_revisions, p_bodies, p_calls, p_places, p_made, p_saved, p_lapsed)
            as given (item, finished, attempt, revision, body, calls, place, made, saved, lapsed)
        where item <> all(conflicts)
            and i.ctid = (select ctid from open_items where evaluation_id = p_evaluation and attempt_sequence = item)
        returning i.holder, given.*
    ), stored as (
        insert into judgment_sets (
            evaluation_id, sequence, attempt_id, revision, complete, has_lapsed, body, calls, opening_hash, opening_at)
        select p_evaluation, s.last_sequence + row_number() over (), attempt, revision, true, lapsed > 0, body, calls,
               case when place is not null then opening end, place
        from closed where body is not null
    )
    select s.last_sequence + count(body), s.calls_made + coalesce(sum(made), 0),
           s.calls_saved + coalesce(sum(saved), 0), s.lapsed_overrides + coalesce(sum(lapsed), 0),
           s.held - count(holder), s.returned - count(*) + count(holder), array_agg(item) filter (where not finished)
    into s.last_sequence, s.calls_made, s.calls_saved, s.lapsed_overrides, s.held, s.returned, unfinished
    from closed;
    if unfinished is not null then
        insert into open_items (evaluation_id, attempt_sequence) select p_evaluation, unnest(unfinished);
        s.returned := s.returned + cardinality(unfinished);
    end if;

    active := not s.superseded and s.fault = '' and s.pool = any(p_pools);
    if active and conflicts = '{}' and exists (select from leases where holder = p_holder and not fenced) then
        want := fair_claim(
            s.pool, (select concurrency from evaluations where id = p_evaluation), s.held, p_running, p_want);
        if s.returned > 0 then
            with retaken as (
                update open_items set holder = p_holder where ctid = any(array(
                    select ctid from open_items where evaluation_id = p_evaluation and holder is null limit want))
                returning attempt_sequence)
            select array(select * from retaken) into repeats;
            s.returned := s.returned - cardinality(repeats);
        end if;
        untaken := least(want - cardinality(repeats), s.available - s.taken);
        if untaken > 0 then
            claims := array(select generate_series(s.taken + 1, s.taken + untaken));
            insert into open_items select p_evaluation, unnest(claims), p_holder;
            s.taken := s.taken + untaken;
        end if;
        s.held := s.held + cardinality(repeats) + cardinality(claims);
    end if;
    if p_recover then
        repeats := array(select attempt_sequence from open_items where evaluation_id = p_evaluation
                         and holder = p_holder and attempt_sequence <> all(claims));
    end if;
    if s is distinct from before then
        perform save(s, cardinality(p_sequences) > 0);
    end if;
end $$;
