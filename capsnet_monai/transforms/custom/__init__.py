"""The steps of the task ``custom``, for pictures and volumes of any subject."""
