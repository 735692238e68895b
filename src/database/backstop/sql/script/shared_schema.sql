      if to_regnamespace('@home') is null then
        raise invalid_schema_name using message = 'schema @home does not exist',
          hint = '--schema names a schema that exists and that your tools skip, such as extensions.';
      end if;
