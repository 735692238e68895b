set local search_path = pg_catalog, pg_temp;
set local quote_all_identifiers = off;
set local standard_conforming_strings = on;
set local datestyle = iso;
set local intervalstyle = postgres;
set local timezone = 'UTC';
-- A read that a policy would filter fails instead, and runs nobody's code.
set local row_security = off;
set local jit = off;
set local lock_timeout = '250ms';
set local statement_timeout = '10s';
