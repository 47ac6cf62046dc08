"""The FastAPI dependencies by which a route says who may ask it. The server checks them, whatever the page shows."""

from typing import Annotated

from fastapi import Depends, Request

from gateway.console.access import Forbidden, User, check_site


def _user(request: Request) -> User:
    user: User = request.state.console_user
    return user


Anyone = Annotated[User, Depends(_user)]


def check_sees_all(user: Anyone) -> None:
    if not user.sees_all:
        raise Forbidden("A viewer is not shown money.")


def _operator(request: Request, user: Anyone) -> User:
    check_site(request.headers)
    if not user.may_act:
        raise Forbidden("A viewer changes nothing. Log in as someone who may trigger the DAG onboard_customer.")
    return user


Operator = Annotated[User, Depends(_operator)]
PRIVATE = [Depends(check_sees_all)]  # for a route that shows nothing but money
