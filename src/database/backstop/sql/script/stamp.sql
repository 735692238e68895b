        -- A hash of this script's definitions and of all that the catalog says of the functions.
        select encode(sha256(convert_to(concat(seal, definitions, string_agg(concat_ws(' ',
          case when p.oid <> to_regprocedure('@own.seal()') then pg_get_functiondef(p.oid) end,
          proowner::regrole = quote_ident(current_user)::regrole,
          has_function_privilege('public', p.oid, 'execute'),
          obj_description(p.oid, 'pg_proc') = @retired), ' ' order by position)), 'UTF8')), 'hex')
        from unnest(signatures) with ordinality listed (signature, position)
        join pg_proc p on p.oid = to_regprocedure(signature)
