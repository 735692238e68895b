# 1. In deploy/kubernetes/realtime-guard.toml, set mode = "audit" and the chart's Postgres:
#      upstream = "RELEASE-supabase-db:5432"
#    Name your image in kustomization.yaml, and in the chart's namespace run:
#      kubectl apply -k deploy/kubernetes
# 2. Add these entries to your values, and run helm upgrade. A list there replaces the chart's, so
#    first copy the entries that `helm show values` has for it. Helm 4 needs --server-side=false,
#    since each entry overrides one of the chart's. Leave secret.db.host, which Realtime uses too.
# 3. Install the backstop, with the chart's password for Postgres:
#      kubectl exec deploy/realtime-guard -- realtime-guard backstop --apply --exempt-role supabase_admin \
#        --config /etc/realtime-guard/realtime-guard.toml \
#        --database-url postgres://supabase_admin:PASSWORD@RELEASE-supabase-db:5432/postgres
environment:
  studio:
    - name: POSTGRES_HOST
      value: realtime-guard
  meta:
    - name: PG_META_DB_HOST
      value: realtime-guard
  functions:
    - name: SUPABASE_DB_URL
      value: postgresql://$(DB_USERNAME):$(DB_PASSWORD_ENC)@realtime-guard:5432/$(DB_DATABASE)?search_path=auth
