"""One named task for each stage of the graphs in `fffner.flows`, and the runners that hand them to Prefect."""
