"""For an edit that reads a job and writes it whole, while the controller writes too."""

from tenacity import retry, retry_if_exception, stop_after_attempt, wait_random_exponential

from framework_ctl.api.errors import ApiError

until_written = retry(
    retry=retry_if_exception(lambda error: isinstance(error, ApiError) and error.status in (409, 429)),
    wait=wait_random_exponential(0.02, 1),
    stop=stop_after_attempt(20),
    reraise=True,
)
