"""Dependency injection by type annotation."""

from collections.abc import Callable, Collection, Iterable, Mapping
from copy import copy
from functools import cache, partial
from inspect import Parameter, signature
from typing import Any, Self

from counterfoil.domain.catalog import Catalog


class Policies[P](list[P]):
    """As an annotation, requests an instance of each policy that subclasses `P`."""


class Injector:
    """Holds one instance of each service type.

    A class that it does not hold is created on first use, with services as its constructor's
    required arguments. If that class has a coroutine `aclose`, `close_services` awaits it.
    """

    def __init__(self, services: Iterable[object]) -> None:
        self._services: dict[Any, Any] = {type(service): service for service in services}
        self._created_services: list[object] = []
        self._dependency_types: dict[Any, Collection[Any]] = {}
        self._parent: Injector | None = None

    def get[S](self, service_type: type[S]) -> S:
        """Return the instance of `service_type`."""
        if service_type not in self._services:
            self._services[service_type] = self._resolve(service_type)
        service: S = self._services[service_type]
        return service

    def inject[R](self, function: Callable[..., R]) -> Callable[..., R]:
        """Return `function` with a service bound to each required keyword-only parameter."""
        service_types = get_service_types(function)
        arguments = {name: self.get(service_type) for name, service_type in service_types.items()}
        return partial(function, **arguments) if arguments else function

    def create_service(self, service_type: type) -> object:
        """Construct `service_type` from services, and register it for `close_services`."""
        argument_types = {
            name: parameter.annotation
            for name, parameter in signature(service_type).parameters.items()
            if parameter.default is Parameter.empty
        }
        self._dependency_types[service_type] = argument_types.values()
        service = service_type(**{name: self.get(type_) for name, type_ in argument_types.items()})
        self._created_services.append(service)
        return service

    def override_services(self, services: Mapping[type, object]) -> None:
        """Replace the held instances of the types that are the keys of `services`."""
        self._services.update(services)

    def create_child(self) -> Self:
        """Return an injector that shares every service but those that depend on its overrides."""
        child = copy(self)
        child._parent, child._services = self, {}
        return child

    async def close_services(self) -> None:
        """Close the created services, each before those that it depends on."""
        while self._created_services:
            if aclose := getattr(self._created_services.pop(), "aclose", None):
                await aclose()

    def _resolve(self, annotation: Any) -> object:
        """Reuse the parent's service unless a dependency is overridden, or else create one."""
        if parent := self._parent:
            service = parent.get(annotation)
            dependency_types = self._dependency_types.get(annotation, ())
            if all(self.get(type_) is parent.get(type_) for type_ in dependency_types):
                return service
        if getattr(annotation, "__origin__", None) is Policies:
            policy_types = self.get(Catalog).list_subclasses(annotation.__args__[0])
            self._dependency_types[annotation] = policy_types
            return Policies(map(self.get, policy_types))
        return self.create_service(annotation)


@cache
def get_service_types(function: Callable[..., object]) -> dict[str, Any]:
    """Return the annotations of the required keyword-only parameters of `function`, by name."""
    return {
        name: parameter.annotation
        for name, parameter in signature(function).parameters.items()
        if parameter.kind is Parameter.KEYWORD_ONLY and parameter.default is Parameter.empty
    }
