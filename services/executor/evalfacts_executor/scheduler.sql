-- One step of an executor: store its results, then claim its next tries. See runtime/work/job.py.

create function replacement_limit(r runs, t open_tries) returns integer language sql
    return coalesce(r.max_replacements, greatest(3,
        (select n from slots where (run_id, case_index, slot) = (r.id, t.case_index, t.slot))));

-- Takes one of the case's replacements, if it has one left.
create function spend_replacement(r runs, t open_tries) returns boolean language plpgsql as $$
declare
    allowed integer := replacement_limit(r, t);
begin
    insert into failing_cases (run_id, case_index) values (r.id, t.case_index) on conflict do nothing;
    update failing_cases set replacements = replacements + 1
    where run_id = r.id and case_index = t.case_index and replacements < allowed;
    return found;
end $$;

-- When an empty slot may be tried again. A burst that hits a run's last calls looks like those cases' own
-- fault, so the last replacements of the default limit are spread over the time that a burst can last.
create function back_off(r runs, s run_states, t open_tries) returns timestamptz language plpgsql as $$
declare
    soon timestamptz := clock_timestamp()
        + interval '0.1 s' * least(2 ^ least(t.try_number, 5), 20) * (1 + random() / 2);
    spare integer;
begin
    if t.try_number = 0 or r.max_replacements is not null or is_run_wide(s) then
        return soon;
    end if;
    select replacement_limit(r, t) - replacements into spare
    from failing_cases where run_id = r.id and case_index = t.case_index;
    return greatest(soon, s.failing_since + case spare when 0 then interval '10 s' when 1 then '2.5 s' end);
end $$;

-- What becomes of a slot whose try did not count.
create function leave_empty(r runs, s run_states, t open_tries, p_outcome text, p_rule text, p_error text)
returns run_states language plpgsql as $$
declare
    status text;
    -- When the dead holder was last heard of. A resume after that was meant for these tries too.
    lost_at timestamptz;
begin
    if p_rule = 'executor_lost' then
        lost_at := greatest(t.started_at, (select renewed_at from leases where holder = t.holder));
        if (s.resumed_at > lost_at) is not true and not r.recorded then
            insert into held_permits values (r.id, t.attempt_id, lost_at + make_interval(secs => r.timeout_s));
            s.held_permits := s.held_permits + 1;
        end if;
    elsif p_rule = 'drift' then
        s := pause(s, 'drift', p_error);
    elsif p_rule <> 'not_sent' and p_outcome <> 'canceled' and not r.recorded then
        s := note_failure(s, t.case_index, p_rule, p_error);
    end if;

    status := case
        when p_rule in ('not_sent', 'drift') then 'queued'
        when p_outcome = 'canceled' or r.recorded then 'closed'
        when s.replaced_unknown_at > lost_at then 'queued'
        when p_outcome = 'unknown' and not r.replace_unknown then 'unknown'
        -- Probing an outage is free, unless the plan sets a limit of its own.
        when p_outcome = 'infrastructure' and is_run_wide(s) and t.try_number > 0 and s.open_calls = 0
            and r.max_replacements is null then 'queued'
        when spend_replacement(r, t) then 'queued'
        else 'spent' end;
    insert into empty_slots (run_id, case_index, slot, attempt_id, try_number, status, streak, not_before)
    values (r.id, t.case_index, t.slot, t.attempt_id, t.try_number, status, s.streak, back_off(r, s, t));
    return s;
end $$;

-- Numbers, stores and counts results.
create function add_results(s run_states, p_sealed results[]) returns run_states language plpgsql as $$
declare
    products bigint;
begin
    with added as (
        insert into results (
            run_id, sequence, attempt_id, late, case_index, slot, try_number, outcome, rule, upstream_request_id,
            body, outline)
        select run_id, s.last_sequence + ordinality, attempt_id, late, case_index, slot, try_number, outcome, rule,
               nullif(upstream_request_id, ''), body, outline
        from unnest(p_sealed) with ordinality returning outcome)
    select count(*) filter (where outcome = 'product'),
           count(*) filter (where outcome = 'infrastructure') + s.infrastructure,
           count(*) filter (where outcome = 'unknown') + s.unknown,
           count(*) filter (where outcome = 'canceled') + s.canceled
    into products, s.infrastructure, s.unknown, s.canceled from added;
    s.last_sequence := s.last_sequence + cardinality(p_sealed);
    if products > 0 then
        s.product := s.product + products;
        s.succeeded := true;
        s.failing_since := null;
    end if;
    return s;
end $$;

-- Seals one attempt, whatever became of it. One that is stored already is ignored, so a step can be repeated.
create function store_result(
    r runs, s run_states, p_id text, p_outcome text, p_rule text, p_error text, p_answered boolean,
    p_upstream text, p_body bytea, p_outline bytea
) returns run_states language plpgsql as $$
declare
    t open_tries;
    earlier results;
    is_late boolean;
    fills boolean := true;
begin
    delete from open_tries where run_id = r.id and attempt_id = p_id returning * into t;
    is_late := not found;
    if is_late then
        select * into earlier from results where attempt_id = p_id order by late desc limit 1;
        if not found or earlier.late or earlier.rule <> 'executor_lost' or p_rule = 'executor_lost' then
            return s;
        end if;
        t := (r.id, p_id, '', earlier.case_index, earlier.slot, earlier.try_number, null, now());
        delete from held_permits where run_id = r.id and attempt_id = p_id;
        -- A late reply fills its slot, unless that was replaced or the run has sealed.
        delete from empty_slots where (run_id, case_index, slot, attempt_id) = (r.id, t.case_index, t.slot, p_id);
        fills := found;
        s.unknown := s.unknown - 1;
    else
        s.open_calls := s.open_calls - 1;
    end if;

    if not fills then
        p_outcome := 'unknown';
        p_rule := 'too_late';
    elsif s.cause = 'canceled' and p_outcome <> 'unknown' then
        -- However the call ended: a canceled attempt is never recorded as infrastructure.
        p_outcome := 'canceled';
        p_rule := 'run_canceled';
    end if;

    s := add_results(s, array[
        (r.id, 0, p_id, is_late, t.case_index, t.slot, t.try_number, p_outcome, p_rule, p_upstream, p_body, p_outline)
    ]::results[]);
    if p_outcome <> 'product' then
        return case when fills then leave_empty(r, s, t, p_outcome, p_rule, p_error) else s end;
    end if;
    if s.answerless >= 0 then
        if p_rule = 'answer_missing' then
            s.answerless := s.answerless + 1;
            s.last_error := p_error;
        elsif p_answered then
            s.answerless := -1;
        end if;
    end if;
    return s;
end $$;

-- Commits the intent to call for up to `p_want` slots: untried ones first, then replacements that are due.
create function claim(r runs, inout s run_states, p_holder text, p_want integer, out tries open_tries[])
language plpgsql as $$
declare
    -- Nothing is sent once N is reached: each slot is handed out once, and comes back only by leave_empty.
    untried bigint := least(p_want, r.slot_count - s.next_position);
begin
    with due as (
        delete from empty_slots where ctid = any(array(
            select ctid from empty_slots
            where run_id = r.id and status = 'queued' and not_before <= clock_timestamp()
            order by not_before limit p_want - untried))
        returning case_index, slot, try_number + 1 as try_number, attempt_id as replaces
    ), wanted as (
        select case_index, slot, 0 as try_number, null as replaces from slots
        where run_id = r.id and position >= 0  -- the index's condition
            and position >= s.next_position and position < s.next_position + untried
        union all select * from due
    ), started as (
        insert into starts (run_id, case_index, slot, try_number, attempt_id, replaces, created_at)
        select r.id, case_index, slot, try_number, replace(gen_random_uuid()::text, '-', ''), replaces,
               clock_timestamp()
        from wanted returning *
    ), opened as (
        insert into open_tries as t (run_id, attempt_id, holder, case_index, slot, try_number, replaces, started_at)
        select run_id, attempt_id, p_holder, case_index, slot, try_number, replaces, created_at from started
        returning t
    )
    select coalesce(array_agg(t), '{}') into tries from opened;
    s.next_position := s.next_position + untried;
    s.open_calls := s.open_calls + cardinality(tries);
    if is_run_wide(s) and cardinality(tries) > 0 then
        s.next_probe_at := next_probe(s);
    end if;
end $$;

create function step(
    p_run text, p_holder text, p_pools text[], p_running integer, p_want integer, p_recover boolean,
    p_ids text[], p_outcomes text[], p_rules text[], p_errors text[], p_answered boolean[], p_upstream text[],
    p_bodies bytea[], p_outlines bytea[],
    out active boolean, out canceled boolean, out retry_in double precision, out claims json
) language plpgsql as $$
declare
    r runs;
    s run_states;
    before run_states;
    claimed record;
    tries open_tries[] := '{}';
    want integer;
    i integer;
    sealed results[];
begin
    select * into before from run_states where run_id = p_run for update;
    if not found then  -- purged
        active := false;
        return;
    end if;
    select * into r from runs where id = p_run;
    s := before;
    -- Most results are product attempts that fill their open tries and change nothing else. Those go in together.
    for i in
        select ordinality from unnest(p_ids, p_outcomes) with ordinality as given (id, outcome)
        where outcome <> 'product' or s.answerless >= 0 or s.cause = 'canceled'
            or (select true from open_tries where run_id = p_run and attempt_id = id) is null
    loop
        s := store_result(
            r, s, p_ids[i], p_outcomes[i], p_rules[i], p_errors[i], p_answered[i], p_upstream[i], p_bodies[i],
            p_outlines[i]);
    end loop;
    with closed as (
        delete from open_tries t
        using unnest(p_ids, p_rules, p_upstream, p_bodies, p_outlines) as given (id, rule, upstream, body, outline)
        where t.ctid = (select ctid from open_tries where run_id = p_run and attempt_id = id)
        returning (p_run, 0, id, false, case_index, slot, try_number, 'product', rule, upstream, body, outline)::results
            as result)
    select array_agg(result) into sealed from closed;
    if sealed is not null then
        s.open_calls := s.open_calls - cardinality(sealed);
        s := add_results(s, sealed);
    end if;
    if s.held_permits > 0 then
        delete from held_permits where run_id = p_run and until <= clock_timestamp();
        s.held_permits := (select count(*) from held_permits where run_id = p_run);
    end if;
    s := settle(r, s);

    canceled := s.cause = 'canceled';
    active := s.state = 'running' and not canceled and s.pool = any(p_pools);
    if active and p_want > 0 and not lacks_answers(r, s)
        and exists (select from leases where holder = p_holder and not fenced)
    then
        want := fair_claim(s.pool, r.concurrency, s.open_calls + s.held_permits, p_running, p_want);
        if is_run_wide(s) then
            want := least(want, (s.next_probe_at <= clock_timestamp())::integer);
        end if;
        if want > 0 then
            claimed := claim(r, s, p_holder, want);
            s := claimed.s;
            tries := claimed.tries;
        end if;
        retry_in := extract(epoch from case
            when is_run_wide(s) and s.next_probe_at > clock_timestamp() then s.next_probe_at
            when cardinality(tries) < want
                then (select min(not_before) from empty_slots where run_id = p_run and status = 'queued')
            end - clock_timestamp());
    end if;
    if p_recover then
        tries := array(select t from open_tries t where run_id = p_run and holder = p_holder);
    end if;
    claims := to_json(tries);

    if s is distinct from before then
        perform save(s);
        if (s.last_sequence, s.state) <> (before.last_sequence, before.state) then
            perform announce(r, s.pool);
            -- Another pool's executor has sealed lost calls. The run's judge may have died with them.
            if s.pool <> all(p_pools) then
                perform announce(r, p_pools[1]);
            end if;
        end if;
    end if;
end $$;

-- Makes a run's slots from each case's N and the number of them that can be filled.
create function add_slots(p_run text, p_n integer[], p_fillable integer[]) returns void language sql as $$
    insert into slots (run_id, case_index, slot, n, position)
    select p_run, c.number - 1, slot, c.n, row_number() over (order by (c.number - 1) / 64, slot, c.number) - 1
    from unnest(p_n, p_fillable) with ordinality as c (n, fillable, number), generate_series(0, c.fillable - 1) slot
$$;
