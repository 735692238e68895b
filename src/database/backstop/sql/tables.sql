    -- The tables that have the trigger or should have it.
    select c.oid from pg_class c join @own.schemas() n on n.oid = relnamespace where relkind in ('r', 'p')
    union
    select tgrelid from pg_trigger where tgfoid = '@own.on_write()'::regprocedure
