"""Where a run is carried out: in this process's workers, or on a SuperLink."""
