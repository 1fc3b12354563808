# The queries are checked by PostgreSQL's parser and run unchanged on SQLite.
version: "2"
sql:
  - engine: postgresql
    schema: migrations
    queries: queries
    gen:
      go:
        package: store
        out: .
        output_db_file_name: db.sql.go
        output_models_file_name: models.sql.go
        omit_sqlc_version: true
        query_parameter_limit: 4
        # Released columns keep their names. In Go they are called what they hold.
        rename:
          chase_at: RemindAt
          heard_at: DeliveredAt
          hushed_until: CooldownUntil
        # SQLite would take bytes for its binary form of JSON.
        overrides:
          - db_type: json
            go_type: string
