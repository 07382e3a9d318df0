from tests.engine.hooks.conftest import hooks as hooks
from tests.tools.conftest import call as call
from tests.tools.conftest import work as work
